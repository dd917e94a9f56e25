#!/usr/bin/perl
use strict;
use warnings;
use POSIX qw(floor);
use Socket;

local $| = 1;
my @sorted = sort { $b <=> $a } split /\n/x, readpipe 'seq 5';
print "@sorted ", floor(2.5), "\n";

socketpair my $parent, my $child, AF_UNIX, SOCK_STREAM, 0 or die "socketpair: $!\n";
my $pid = fork // die "fork: $!\n";
if ( $pid == 0 ) {
    syswrite $child, uc readline $child;
    exit 4;
}
syswrite $parent, "hello\n";
print scalar readline $parent;
waitpid $pid, 0;
print 'status ', $? >> 8, "\n";

local $SIG{ALRM} = sub { print "alarm\n" };
alarm 1;
sleep 20;
print system( 'sh', '-c', 'kill $$' ) & 127, "\n";
