"""Turn a table of logs, a Minari dataset or an OG-MARL vault into a dataset."""
