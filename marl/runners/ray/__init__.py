"""All that touches Ray.

The *driver* is the process that the user started: it learns, evaluates and keeps the run folder. Its
`RemoteRunner` sends `RolloutRequest`s through an `ActorPool` to *actors*, which step the envs and send back
`Rollout`s. Ray keeps an `ActorHost` process for each actor, which builds it from an `ActorSpec` and, on
another machine, from a `CodeBundle` of the user's files.
"""
