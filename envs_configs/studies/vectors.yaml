description: Which word vectors let transport teach a weak Multi30k translator best?
split: valid
score: bleu
also: [chrf, length]
settings:
  env: textgym/Translation-v0
  policy: {name: seq2seq, width: 128}
  pretrain: {objectives: {likelihood: }, updates: 190, lr: 0.003, lr_schedule: 1, by_length: true, reward: bleu}
  objectives: {reinforce: {baseline: leave_one_out}}
  updates: 200
  lr: 0.001
  word_bias_lr: null
  kl: 0
  precision: auto
  decoding: {temperature: 0}
methods:
  Pretrained: {updates: 0}
  From the references: {reward: {name: transport, embeddings: references}}
  The prior's: {reward: {name: transport, embeddings: wikitext2}}
  distilgpt2's: {reward: {name: transport, embeddings: "hf:distilbert/distilgpt2"}}
