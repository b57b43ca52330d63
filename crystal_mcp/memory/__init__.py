"""The memory loop: recall before a task, and writeback after it."""
