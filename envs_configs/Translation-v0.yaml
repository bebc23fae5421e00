description: Translate a sentence.
data: multi30k
shared_vocabulary: false
min_count: 2
max_prompt_length: 64
keep: first
max_length: 60
reward: bleu
