<?xml version='1.0' encoding='utf-8'?>
<testsuites>
  <testsuite name="sigref check reference" tests="2" failures="0" errors="0" skipped="0">
    <properties>
      <property name="sigref/reference.py" value="7d614f801ec907f55518cb5e550116475c05dc6c991a6dac102b966d92c60d50" />
      <property name="numpy" value="2.4.6" />
      <property name="sigref" value="0.2.0" />
      <property name="glibc" value="2.36" />
      <property name="python" value="3.11.7" />
      <property name="mpmath" value="1.3.0" />
      <property name="llvmlite" value="0.50.0" />
      <property name="processor" value="x86_64 znver3" />
    </properties>
    <testcase classname="sigref.sigmoid" name="sigmoid_in_the_middle[float32]" />
    <testcase classname="sigref.sigmoid" name="sigmoid_far_out[float32]" />
    <system-out>    function  type     best profile  results  failing inputs  worst result
ok  sigmoid   float32  exact               5               0  0.414515 ULP at 0.25
Tolerance: 8 ULP + the effect of a relative error of 2.38e-07 in x.
reference conforms to standard. Scenarios: 2 passed.</system-out>
  </testsuite>
</testsuites>
