description: Say the prompt's words backwards. A small task for tests and tutorials.
data: reverse
tokenized: true
max_prompt_length: 8
max_length: 12
reward: {name: rougeL, pay: dense}
