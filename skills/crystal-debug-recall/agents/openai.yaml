interface:
  display_name: "crystal: debug recall"
  short_description: "Look up what fixed this error before"
  default_prompt: "Use $crystal-debug-recall to see whether this error was solved before."
