#!/usr/bin/perl
# Hashes, regular expressions, sorting and string building.
use strict;
use warnings;

my ( %seen, $length );
for my $round ( 1 .. 400_000 ) {
    my $line = sprintf 'key%d=%x;', $round * 7919 % 20_011, $round;
    if ( $line =~ /^(\w+)=([[:xdigit:]]+);/xms ) { $seen{$1} += hex $2; }
    $length += length join q{-}, reverse split /[=;]/xms, $line;
}
my @order = sort { $seen{$a} <=> $seen{$b} or $a cmp $b } keys %seen;
print "$order[0] $order[-1] $length\n";
