description: Teach the built-in prior to be positive, at a set distance from it.
env: textgym/PositiveSentence-v0
policy: wikitext2
objectives:
  reinforce: {baseline: value}
updates: 1500
target_kl: 2.5
