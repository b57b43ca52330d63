interface:
  display_name: "crystal: writeback"
  short_description: "Save a lasting lesson for later sessions"
  default_prompt: "Use $crystal-task-writeback to save what we learnt in this task."
