description: Train a pointer-generator to rewrite one sentence, by likelihood and then OTRL.
base: summarization
env.aligned: true
env.max_prompt_length: 80
