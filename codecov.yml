# Written by `harness init` from [tool.harness]. Change that, and run it again.
# Fingerprint: 5f121f17a24e2be6
codecov:
  notify:
    # One job uploads everything, after all the tests, so there is nothing to wait for.
    wait_for_ci: false
    manual_trigger: false

flags:
  cpu:
    carryforward: false
  cuda:
    carryforward: false
