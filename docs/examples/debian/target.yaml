# Debian, with a Perl service that counts in memory alone. Run build-image.sh first.
provider: qemu
image: debian.tar
env:
  SERVICE: /tmp/counter.sock
workload:
  init: |
    grep -q '^ID=debian' /etc/os-release || exit
    : >/tmp/turns
    cat >/tmp/ask.pl <<'EOF'
    use IO::Socket::UNIX;
    my $service;
    for (1 .. 600) { last if $service = IO::Socket::UNIX->new($ENV{SERVICE}); select undef, undef, undef, 0.1 }
    $service or die "the service does not answer: $!\n";
    print $service "$ARGV[0]\n";
    print scalar <$service>;
    EOF
  start: |
    exec perl -MIO::Socket::UNIX -e '
      my ($count, $listener) = (0, IO::Socket::UNIX->new(Local => $ENV{SERVICE}, Listen => 8));
      while (1) { my $client = $listener->accept or next; $count += <$client>; print $client "$count\n" }'
  turn: perl /tmp/ask.pl 1 >>/tmp/turns
  verify: test "$(perl /tmp/ask.pl 0)" = "$(wc -l </tmp/turns)"
