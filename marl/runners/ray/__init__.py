"""All that touches Ray: reaching a cluster, sending code to its nodes, and the actors."""
