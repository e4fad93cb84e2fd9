#!/work/php-guest/php -dkcache.namespace=t
<?php
// SPDX-License-Identifier: GPL-2.0
// apcu_entry() computes once, and whatever becomes of a callback holds nobody up.
require 'tap.php';
require 'fpm.php';

// Children that ask for $key, and exit 0 if they get 'value'.
function askers(string $key, int $count): array
{
	$compute = function ($key) {
		apcu_inc("calls of $key");
		return 'value';
	};
	$children = array_map(fn() => child(fn() => apcu_entry($key, $compute) !== 'value'), range(1, $count));
	await(fn() => counter('lease_waiters') == $count);
	return $children;
}

// A child that is inside its callback for $key, and runs $then there once the key 'go' is set.
function holder(string $key, callable $then): int
{
	apcu_delete('go');
	$pid = child(fn() => thrown(fn() => apcu_entry($key, function () use ($key, $then) {
		apcu_store("holding $key", true);
		await(fn() => apcu_exists('go'));
		return $then();
	})) == '');
	await(fn() => apcu_exists("holding $key"));
	return $pid;
}

$holder = holder('once', fn() => 'value');
$askers = askers('once', 8);
same('other keys are served meanwhile', [true, 1], [apcu_store('other', 1), apcu_entry('another', fn() => 1)]);
apcu_store('go', true);
same('eight waiters get the value of the one that computes', [array_fill(0, 9, 0), false],
     [array_map('reap', [$holder, ...$askers]), apcu_fetch('calls of once')]);

$holder = holder('killed', fn() => 'never');
$askers = askers('killed', 4);
posix_kill($holder, SIGKILL);
same('one of them takes over after a kill', [[137, 0, 0, 0, 0], 1],
     [array_map('reap', [$holder, ...$askers]), apcu_fetch('calls of killed')]);

$holder = holder('thrown', fn() => throw new Exception);
$askers = askers('thrown', 4);
apcu_store('go', true);
same('they go ahead after an exception', [0, 0, 0, 0, 0], array_map('reap', [$holder, ...$askers]));

same('an exception reaches the caller, and stores nothing', ['LogicException: k', false, 0],
     [thrown(fn() => apcu_entry('k', fn($key) => throw new LogicException($key))), apcu_exists('k'), counter('leases')]);
same('a callback may ask for its own key', 2, apcu_entry('own', fn() => apcu_entry('own', fn() => 1) + 1));
same('a delete meanwhile keeps the result out', [1, false],
     [apcu_entry('deleted', fn() => 1 + apcu_delete('deleted')), apcu_exists('deleted')]);
same('false is a value', [false, false], [apcu_entry('false', fn() => false), apcu_entry('false', fn() => true)]);
kcache('set', 't:damaged', "\xc1v-damaged-bytes");
same('a damaged value is computed anew', [1, 1], [apcu_entry('damaged', fn() => 1), apcu_fetch('damaged')]);
kcache('set', 't:damaged', "\xc1v" . str_repeat('long', 5000));
same('so is a long one', [2, 2], [apcu_entry('damaged', fn() => 2), apcu_fetch('damaged')]);
foreach ([16384, 16385, 1 << 20] as $size) {
	foreach (['string' => str_repeat('x', $size), 'array' => [str_repeat('x', $size)]] as $kind => $long) {
		$before = [counter('keyspace_hits'), counter('keyspace_misses')];
		$found = [apcu_entry("$kind $size", fn() => $long), apcu_entry("$kind $size", fn() => 'again')];
		same("a long $kind ($size) comes back, and counts as one miss and one hit", [true, 1, 1],
		     [$found === [$long, $long], counter('keyspace_hits') - $before[0], counter('keyspace_misses') - $before[1]]);
		same('a fetch gives it too, as one more hit', [true, 2],
		     [apcu_fetch("$kind $size") === $long, counter('keyspace_hits') - $before[0]]);
	}
}

$fiber = new Fiber(fn() => apcu_entry('fiber', fn() => Fiber::suspend()));
$fiber->start();
same('a suspended fiber does not block its own process', 2, apcu_entry('fiber', fn() => 2));
unset($fiber);
same('and its lease goes with it', 0, counter('leases'));

// A worker lives on after these, so its death cannot be what frees the lease.
$fpm = new Fpm(['www' => ''], ['kcache.namespace=t'], 1);
$worker = $fpm->get('echo getmypid();');
$endings = [
	'a fatal error' => ['class Broken { use Missing; }', 'Trait'],
	'a time-out' => ['set_time_limit(1); for (;;);', 'Maximum execution time'],
	'running out of memory' => ['str_repeat("x", 1 << 30);', 'Allowed memory size'],
];
foreach ($endings as $ending => [$code, $message]) {
	$page = $fpm->get('register_shutdown_function(fn() => print("leases: " . counter("leases")));
			   apcu_entry("ending", function () { echo "leases: ", counter("leases"); ' . $code . ' });');
	matches("$ending frees the lease before the shutdown functions", "/^leases: 1.*$message.*leases: 0$/s", $page);
}
same('so does exit', ['1', 0], [$fpm->get('apcu_entry("ending", fn() => exit((string)counter("leases")));'), counter('leases')]);
$page = $fpm->get('$fiber = new Fiber(fn() => apcu_entry("ending", fn() => Fiber::suspend()));
		   $fiber->start(); echo counter("leases"); str_repeat("x", 1 << 30);');
same('and a fatal error beside a suspended fiber', ['1', "$worker 0"], [$page[0], $fpm->get('echo getmypid(), " ", counter("leases");')]);
$fpm->stop();
finish();
