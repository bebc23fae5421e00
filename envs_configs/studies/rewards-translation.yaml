description: Does every reward teach? A weak Multi30k translator trains on each alone, and keeps its last weights.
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
  BLEU, final: {reward: {name: bleu, pay: final}}
  BLEU, dense: {reward: {name: bleu, pay: dense}}
  chrF, final: {reward: {name: chrf, pay: final}}
  chrF, dense: {reward: {name: chrf, pay: dense}}
  ROUGE-1, final: {reward: {name: rouge1, pay: final}}
  ROUGE-1, dense: {reward: {name: rouge1, pay: dense}}
  ROUGE-2, final: {reward: {name: rouge2, pay: final}}
  ROUGE-2, dense: {reward: {name: rouge2, pay: dense}}
  ROUGE-L, final: {reward: {name: rougeL, pay: final}}
  ROUGE-L, dense: {reward: {name: rougeL, pay: dense}}
  CIDEr-D, final: {reward: {name: cider, pay: final}}
  CIDEr-D, dense: {reward: {name: cider, pay: dense}}
  METEOR, final: {reward: {name: meteor, synonyms: false, pay: final}}
  METEOR, dense: {reward: {name: meteor, synonyms: false, pay: dense}}
  Next word, final: {reward: {name: next_word, pay: final}}
  Next word, dense: {reward: {name: next_word, pay: dense}}
  Transport, final: {reward: {name: transport, pay: final}}
  Transport, dense: {reward: {name: transport, pay: dense}}
  The paper's transport, final: {reward: {name: transport, form: paper, pay: final}}
  The paper's transport, dense: {reward: {name: transport, form: paper, pay: dense}}
