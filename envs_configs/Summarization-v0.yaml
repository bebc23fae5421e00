description: Sum up a document in a line. Its rare words can be copied.
data: scitldr
lowercase: true
copying: true
min_count: 5
vocab_size: 30000
max_prompt_length: 400
keep: first
max_length: 60
reward:
  - {name: rouge1}
  - {name: rouge2}
  - {name: rougeL}
