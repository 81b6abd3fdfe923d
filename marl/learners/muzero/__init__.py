"""MuZero: a learnt model, and a search in it for the team's joint action."""
