description: Teach distilgpt2, or policy=hf:NAME, to be positive, with a leave-one-out baseline. Needs the hf extra.
env:
  id: textgym/PositiveSentence-v0
  max_length: 24
policy: hf:distilbert/distilgpt2
objectives:
  reinforce: {baseline: leave_one_out}
updates: 100
batch_size: 32
lr: 0.00005
clip: 1
kl: 0.05
precision: auto
save_every: 120
