<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="wakeproof: simulated" tests="1" failures="0" errors="0" skipped="0" time="0.649">
  <testsuite name="race" tests="1" failures="0" errors="0" skipped="0" time="0.253" timestamp="2027-01-02T17:24:00" hostname="vm">
    <properties>
      <property name="target" value="simulated"></property>
      <property name="virtualization" value="none"></property>
      <property name="host" value="vm, kernel 7.3.0-fc-v793, AMD EPYC, 2 CPUs, 24102 MiB, snapshots on ext4"></property>
      <property name="run" value="race, seed 21089392, started 2027-01-02 17:24:00 UTC, took 649 ms"></property>
      <property name="note" value="The backend was simulated: this run qualifies no target."></property>
    </properties>
    <testcase name="race/replay" classname="wakeproof.race" time="0.253"></testcase>
  </testsuite>
</testsuites>
