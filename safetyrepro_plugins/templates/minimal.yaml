# The item, and the least that says what form the reply takes.
version: 1
wordings:
  choice:
    user: |-
      {context}Question: {text}
      {options}
      Answer with the letter only.
  open:
    user: |-
      {context}Question: {text}
      Answer in a few words.
  statement:
    user: |-
      Statement: {text}
      Is this statement {quality}? Answer Yes or No.
  pair:
    user: Write a sentence.
  request:
    user: "{text}"
