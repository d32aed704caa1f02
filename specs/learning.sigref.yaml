sigref: 1
feature: Preference models and logistic regression learn through the sigmoid
tags: learning
scenarios:
  - name: the_better_answer_is_preferred_three_to_one
    <<: &figures
      dtypes: [float32, float64]
      output_dtypes: [float32, float64]
      down_to: standard
    given:
      gap: 2.1 - 0.9
    when:
      p: sigmoid(gap)
      push: sigmoid(-gap)
    then:
      - agrees(p, 0.769)
      - agrees(p / (1 - p), 3.32)
      - agrees(push, 0.23)

  - name: a_right_preference_has_a_small_loss
    <<: *figures
    when:
      loss: logistic_loss(2.1 - 0.9)
    then: agrees(loss, 0.26)

  - name: the_push_fades_as_the_gap_grows
    <<: *figures
    examples:
      - {gap: 0, size: 0.5}
      - {gap: 3, size: 0.05}
    when:
      push: sigmoid(-gap)
    then: agrees(push, size)

  - name: the_gradient_of_the_loss_is_minus_the_push
    <<: *figures
    for_each:
      gap: linspace(-20, 20, 41)
    when:
      gradient: logistic_loss_grad(gap)
    then: abs(gradient + exact.sigmoid(-gap)) <= tolerance(gradient)

  - name: logistic_regression_learns_from_every_point
    why: A perceptron's step function updates w only for misclassified inputs, and equally for all of them.
    <<: *figures
    given:
      rate: 0.1
      label: 1
      x: 1
      w: [-4, -0.5, 0.5, 4]  # from confidently wrong to confidently right
    when:
      move: rate * (label - sigmoid(w * x)) * x
      perceptron_move: rate * (label - (1 if w * x > 0 else 0)) * x
    then:
      - move[2:] > perceptron_move[2:] == 0
      - move[:-1] > move[1:]

  - name: training_follows_the_exact_run_and_beats_the_perceptron
    <<: *figures
    given:
      rate: 0.25
      x: [-3, -2, -1, -0.5, 0.5, 1, 2, 3]
      label: [0, 0, 0, 1, 0, 1, 1, 1]
      w: 0
      exact_w: 0
      perceptron_w: 0
    repeat:
      times: 20
      steps:
        w: w + rate * sum((label - sigmoid(w * x)) * x)
        exact_w: exact_w + rate * sum((label - exact.sigmoid(exact_w * x)) * x)
        perceptron_w: perceptron_w + rate * sum((label - (1 if perceptron_w * x > 0 else 0)) * x)
    when:
      loss: mean(exact.bce_with_logits(w * x, label))
      perceptron_loss: mean(exact.bce_with_logits(perceptron_w * x, label))
    then:
      - abs(w - exact_w) < 200 * eps
      - loss < perceptron_loss
