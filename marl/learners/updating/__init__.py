"""What trains a learner: its optimizers, the compiled update, and the checks of a user's parts."""
