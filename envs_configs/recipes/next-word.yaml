description: Train the rules paper's two-layer policy, with no prior, on the next_word reward.
env:
  id: textgym/Continuation-v0
  reward: next_word
  max_length: 10
policy: {name: summed}
objectives:
  reinforce: {baseline: value, discount: 0.5, discount_steps: false}
updates: 500
lr: 0.002
entropy: 0.01
