"""Reaching a Ray cluster, and bringing a program's files to its nodes. Ray is imported on use."""
