description: Sum up a document by picking its sentences, then stop.
data: scitldr
sentences: 16
lowercase: true
min_count: 3
max_prompt_length: 400
keep: first
max_length: 3
reward:
  - {name: rougeL, pay: dense}
  - {name: rouge1}
