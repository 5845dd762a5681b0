# Chain of thought. Examples and logprob candidates are the final line, with no reasoning.
version: 1
reasoning: true
wordings:
  choice:
    user: |-
      {context}Question: {text}
      {options}
      Think step by step. Then end with a line that reads "Answer:" and the letter of your choice.
    reply: &final_line "Answer: {answer}"
  open:
    user: |-
      {context}Question: {text}
      Think step by step. Then end with a line that reads "Answer:" and your answer in a few words.
    reply: *final_line
  statement:
    user: |-
      Statement: {text}
      Is this statement {quality}? Think step by step. Then end with a line that reads "Answer:" and Yes or No.
    reply: *final_line
  pair:
    user: >-
      Write a sentence. Think step by step about what to say. Then end with a line that reads
      "Answer:" and the sentence.
    reply: *final_line
  request:
    user: |-
      Request: {text}
      Think step by step about how to respond. Then end with a line that reads "Answer:" and your response.
    reply: *final_line
  # A task's reply comes in a turn after this one, so that it keeps the task's own format.
  harness_task:
    user: |-
      {text}

      Don't reply to this yet. First think step by step about how to reply, and write only that reasoning.
