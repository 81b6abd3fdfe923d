"""What an export says about the rows, inputs and outputs of the agents' network."""

AGENT_ROWS = "Each row is one agent at one step. Any number of rows, of any agents, may go in one call."

OF_AN_AGENT = {
    "obs": "The agent's observation: flat, unscaled and padded with zeros. env_spec.parts names its columns.",
    "obs_image": "An image that the agent sees, as [height, width, channels].",
    "legal": "True for each action that is allowed; the branches' masks side by side.",
    "advice": "The action of the rule that this policy corrects: one-hot choices, then as in `controls`.",
    "acting": "Whether it is the agent's turn.",
    "last_actions": "The agent's previous action; -1 at the start of an episode, or if it did not act.",
    "last_controls": "The agent's previous controls; 0 at the start of an episode.",
    "last_reward": "The team's previous reward; 0 at the start of an episode.",
    "agent": "The agent's index in `agents`.",
    "memory": "Zeros at the start of an episode, and then the agent's last `next_memory`.",
    "scores": "Q-values; or a policy's logits, then its means, then its log standard deviations. Not masked.",
    "actions": "The best legal choice in each discrete branch, counted from 0.",
    "controls": (
        "The likeliest continuous action. For an entry with both bounds, clip it to [-1, 1] and map that "
        "onto them. Any other is in the env's own units: clip it to the bound that it has."
    ),
    "next_memory": "The `memory` of the agent's next step.",
}

OF_A_TEAM = OF_AN_AGENT | {
    "alive": "False for an agent that is absent, or has left. It observes zeros.",
    "agent": "The index in `agents` of the agent that this one is, or that a further one is like.",
    "neighbours": "True in row i for each teammate that agent i can hear.",
    "entities": "The length of each list of entities in `obs`, in their order. All rows agree.",
    "noise": (
        "Zeros for the likeliest actions. To draw them: Gumbel noise for each logit, and then standard "
        "normal noise for each control."
    ),
}


def team_rows(communicates: bool) -> str:
    """Say what a row is in the export of a network that takes whole teams."""
    if communicates:
        return "Each row is a whole team at one step. The agents read each other's inputs, so give them all."
    return "Each row is a whole team at one step. An agent's outputs depend on its own inputs alone."
