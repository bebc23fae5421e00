description: Teach SmolLM2-135M-Instruct, or policy=hf:NAME, to write a sentence with given words. Needs the hf extra.
env: textgym/Keywords-v0
policy: {name: transformer, model: HuggingFaceTB/SmolLM2-135M-Instruct, lora: 16}
objectives: {grpo: }
updates: 30
batch_size: 32
samples_per_prompt: 8
lr: 0.0003
lr_schedule: {0.5: 1, 1: 0}
clip: 1
kl: 0.07
precision: auto
save_every: 120
