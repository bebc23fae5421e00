description: Write one sentence that uses three given words. Needs the hf extra.
data: keywords
vocabulary: hf:HuggingFaceTB/SmolLM2-135M-Instruct
chat: auto
max_prompt_length: 128
max_length: 32
reward:
  - {name: keywords, pay: dense}
  - {name: keywords, every: true, label: success}
  - name: regex  # one whole sentence of seven words or more, which is no list such as "a dog, a cat and a hat"
    label: sentence
    pattern: "(?!.*(,| and) (an? |the )?[a-z]+(,| and) )[A-Z][a-z]*(,? [A-Za-z][a-z'-]*){6,}[.!?]"
    whole: true
