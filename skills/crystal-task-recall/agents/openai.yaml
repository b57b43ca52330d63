interface:
  display_name: "crystal: task recall"
  short_description: "Recall past decisions and pitfalls before a task"
  default_prompt: "Use $crystal-task-recall to see what earlier work says about this task."
