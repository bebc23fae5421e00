description: Continue an opening as the real sentence does.
data: wikitext2
opening: 5
vocabulary: wikitext2
max_length: 40
stop_words: [".", "!", "?"]
reward:
  - {name: bleu}
  - {name: transport, pay: dense}
