sigref: 1
feature: A score is the logarithm of the odds
tags: odds
scenarios:
  - name: four_to_one_is_a_logit_of_1_39
    <<: &figures
      dtypes: [float32, float64]
      output_dtypes: [float32, float64]
      down_to: standard
    when:
      score: logit(0.8)
    then:
      - agrees(score, 1.39)
      - agrees(exp(score), 4.0000)

  - name: logit_undoes_the_sigmoid
    why: An error in p is amplified by the logit's derivative, 1 / (p (1 − p)).
    <<: *figures
    for_each:
      x: linspace(-8, 8, 65)
    when:
      p: sigmoid(x)
      back: logit(p)
    then: abs(back - x) <= tolerance(back) + 2 * (tolerance(p) + abs(p - rounded(p))) / (p * (1 - p))

  - name: one_more_point_multiplies_the_odds_by_e
    <<: *figures
    for_each:
      x: range(-6, 3)
    when:
      p: sigmoid(x)
      q: sigmoid(x + 1)
    then: agrees((q / (1 - q)) / (p / (1 - p)), 2.718)

  - name: elo_gaps_give_the_known_chances
    <<: *figures
    examples:
      - {gap: 0, chance: 0.50}
      - {gap: 200, chance: 0.76}
      - {gap: 400, chance: 0.91}
    when:
      p: elo(gap)
    then: agrees(p, chance)

  - name: elo_chances_of_the_two_players_sum_to_one
    down_to: approx
    for_all:
      gap: between(-4000, 4000)
    when:
      mine: elo(gap)
      yours: elo(-gap)
    then: abs(mine + yours - 1) <= tolerance(mine) + tolerance(yours)

  - name: softmax2_is_the_sigmoid_of_the_difference
    <<: *figures
    for_each:
      a: linspace(-8, 8, 17)
      b: [-3.5, 0, 0.25, 6]
    when:
      share: softmax2(a, b)
      p: sigmoid(a - b)
    then: abs(share - p) <= tolerance(share) + tolerance(p)

  - name: softmax2_ignores_a_constant_added_to_both_scores
    <<: *figures
    for_each:
      shift: [-1000, -100, 1, 100, 1000]
    when:
      near: softmax2(2.5, 0.75)
      far: softmax2(2.5 + shift, 0.75 + shift)
    then: abs(near - far) <= tolerance(near) + tolerance(far)

  - name: softmax2_does_not_overflow_for_large_scores
    down_to: approx
    for_each:
      score: ["min(96, largest)", "min(448, largest)", largest, -largest]
    when:
      even: softmax2(score, score)
      lopsided: softmax2(score, -score)
    then:
      - abs(even - 0.5) <= tolerance(even)
      - 0 <= lopsided <= 1
