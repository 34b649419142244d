<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="wakeproof: simulated" tests="1" failures="0" errors="0" skipped="0" time="1.352">
  <testsuite name="race" tests="1" failures="0" errors="0" skipped="0" time="0.246" timestamp="2027-01-02T17:23:59" hostname="vm">
    <properties>
      <property name="target" value="simulated"></property>
      <property name="virtualization" value="none"></property>
      <property name="host" value="vm, kernel 7.3.0-fc-v793, AMD EPYC, 2 CPUs, 24102 MiB, snapshots on ext4"></property>
      <property name="run" value="race, seed 752960468, started 2027-01-02 17:23:59 UTC, took 1352 ms"></property>
      <property name="note" value="The backend was simulated: this run qualifies no target."></property>
    </properties>
    <testcase name="race/replay" classname="wakeproof.race" time="0.246"></testcase>
  </testsuite>
</testsuites>
