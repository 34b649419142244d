# Debian, with a Perl service that counts in memory alone. Run build-image.sh first.
provider: qemu
image: debian.tar
env:
  SERVICE: /tmp/counter.sock
workload:
  init: |
    cat >ask.pl <<'END'
    use IO::Socket::UNIX;
    my $service = IO::Socket::UNIX->new($ENV{SERVICE}) or die "the service does not answer: $!\n";
    print $service "$ARGV[0]\n";
    print scalar <$service>;
    END
  start: |
    exec perl -MIO::Socket::UNIX -e '
      my ($count, $listener) = (0, IO::Socket::UNIX->new(Local => $ENV{SERVICE}, Listen => 8));
      while (1) { my $client = $listener->accept or next; $count += <$client>; print $client "$count\n" }'
  ready: perl ask.pl 0
  turn: perl ask.pl 1
  verify: test "$(perl ask.pl 0)" = "$WP_TURN"
