"""What crystal asks of the operating system: private files, locks, threads and local sockets."""
