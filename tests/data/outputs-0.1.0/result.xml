<?xml version='1.0' encoding='utf-8'?>
<testsuites>
  <testsuite name="sigref check reference" tests="2" failures="0" errors="0" skipped="0">
    <testcase classname="sigref.sigmoid" name="sigmoid_in_the_middle[float32]" />
    <testcase classname="sigref.sigmoid" name="sigmoid_far_out[float32]" />
  </testsuite>
</testsuites>
