# A task in one file: textgym train env=examples/new_task.yaml 'policy={name: seq2seq, width: 32}' lr=0.01 kl=0
description: Say the opposite.
data:
  - {prompt: very hot, references: very cold}
  - {prompt: rather cold, references: rather hot}
  - {prompt: very small, references: [very big, very large]}
  - {prompt: rather big, references: rather small}
max_prompt_length: 4
max_length: 4
reward: {name: rougeL, pay: dense}
