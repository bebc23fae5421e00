description: Does dense reward help? A new model learns to reverse words, with BLEU paid in four ways.
score: bleu
curves: [valid/bleu]
target: 50
settings:
  env: {id: textgym/Reverse-v0, max_prompt_length: 6, max_length: 8}
  policy: {name: seq2seq, width: 32, dropout: 0}
  objectives: {reinforce: }
  updates: 600
  lr: 0.01
  lr_schedule: 1
  word_bias_lr: null
  kl: 0
  entropy: 0.01
  decoding: {temperature: 0}
  select_by: bleu
  validate_every: 20
methods:
  Final BLEU: {reward: bleu}
  Dense BLEU: {reward: {name: bleu, pay: dense}}
  With dense transport: {reward: [bleu, {name: transport, form: paper}]}
  With transport as shaping: {reward: [bleu, {name: transport, form: paper, pay: shaping}]}
