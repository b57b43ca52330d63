"""How the processes that share a data folder take turns and talk to each other."""
