description: Put a record of facts into words.
data: e2e
group_by: prompt
lowercase: true
copying: true
min_count: 3
max_prompt_length: 64
keep: first
max_length: 80
reward: bleu
