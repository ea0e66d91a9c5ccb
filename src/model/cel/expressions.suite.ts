// Expressions and what becomes of them. The tests beside this file run them here, and test/behaviour runs them on a cluster.

function lines({ raw }: TemplateStringsArray): string[] {
  return raw.join().trim().split(/\n+/);
}

export const TRUE = lines`
1 + 2 * 3 == 7 && 7 / 2 == 3 && -7 % 3 == -1 && 0x1F == 31 && 1.5e1 == 15.0 && .5 == 0.5
-9223372036854775808 < 0 && 18446744073709551615u > 1u && 9007199254740993 != 9007199254740992
1 < 1.5 && 2u > 1 && 1.0 >= 1u && dyn(1) == 1.0 && dyn(1u) == 1 && dyn(1) != 'a'
1.0 / 0.0 > 1e308 && double('NaN') != double('NaN')
(true ? 1 : 1 / 0) == 1 && (1 / 0 == 1 || true) && !(1 / 0 == 1 && false)
'\x41\101\u0041\n' == "AAA\n" && r'\n' == '\\n' && '''a'b''' == "a'b" && size(b'\xff') == 1 && size(b'é') == 2
size('a😀') == 2 && '😀b'.indexOf('b') == 1 && '😀b'.charAt(0) == '😀' && '\uffff' < '😀'
int('-12') == -12 && int(2.9) == 2 && uint(3) == 3u && double('1e3') == 1000.0 && bool('True') && string(b'a') == 'a'
string(1.5) == '1.5' && string(2.0) == '2' && string(1e21) == '1e+21' && string(1234567.0) == '1.234567e+06'
type(1) == int && type('a') == string && type([]) == list && type({}) == map && type(null) == null_type
type(duration('1s')) == google.protobuf.Duration && type(type(1)) == type
[1, 2] + [3] == [1, 2, 3] && [1, 2] != [2, 1] && 2 in [1, 2,] && 'a' in {'a': 1} && {'a': 1, 'b': 2} == {'b': 2, 'a': 1}
{1: 'a'}[dyn(1u)] == 'a' && {'a': 1}.a == 1 && has({'a': 1}.a) && !has({'a': 1}.b) && !('constructor' in {'a': 1})

[1, 2].all(x, x > 0) && [0, 1].exists(x, 1 / x == 1) && ![0, 1].all(x, 1 / x == 5) && [1, 2].exists_one(x, x == 2)
[1, 2, 3].filter(x, x > 1).map(x, x * 2) == [4, 6] && [1, 2].map(x, x > 1, x) == [2] && {'a': 1}.all(k, k == 'a')
[5, 6].all(i, v, v == i + 5) && {'a': 1}.exists(k, v, k == 'a' && v == 1) && [1, 1].existsOne(i, v, i == 1)
[5, 6].transformList(i, v, i + v) == [5, 7] && {'a': 1, 'b': 2}.transformMap(k, v, v > 1, v * 2) == {'b': 4}
{'a': 'b'}.transformMapEntry(k, v, {v: k}) == {'b': 'a'} && [[1]].all(x, x.all(x, x == 1))

{'a': 1}.?b.orValue(2) == 2 && {'a': {'b': 1}}.?a.b.value() == 1 && ![1][?3].hasValue() && {'a': [1]}[?'a'][0].hasValue()
[?optional.none(), ?optional.of(1)] == [1] && {?'a': optional.ofNonZeroValue(''), 'b': 'c'} == {'b': 'c'}
optional.of(1).optMap(x, x + 1) == optional.of(2) && !optional.of(1).optFlatMap(x, [1][?x]).hasValue()
optional.none().or(optional.of(1)).value() == 1 && optional.of(1).orValue(1 / 0) == 1 && has({'a': {'b': 1}}.?a.b)
[1, 2].first().value() == 1 && [1, 2].last().value() == 2 && optional.unwrap([optional.of(1), optional.none()]) == [1]

'hello'.contains('ell') && 'hello'.startsWith('he') && 'hello'.endsWith('lo') && 'hello'.substring(1, 3) == 'el'
'aXé'.lowerAscii() == 'axé' && 'aé'.upperAscii() == 'Aé' && ' a\n'.trim() == 'a' && 'abab'.lastIndexOf('ab', 1) == 0
'aaa'.replace('a', '$&', 2) == '$&$&a' && 'ab'.replace('', '-') == '-a-b-' && 'aaa'.replace('a', 'b', 0) == 'aaa'
'a,b,c'.split(',', 2) == ['a', 'b,c'] && 'ab'.split('') == ['a', 'b'] && 'a'.split(',', 0) == [] && ['a', 'b'].join('-') == 'a-b'
'%s has %d at %.2f, %x%%'.format(['it', 3, 1.5, 255]) == 'it has 3 at 1.50, ff%' && strings.quote('a"\n') == '"a\\"\\n"'
'%s %s'.format([['a', 1], {'k': true}]) == '["a", 1] {"k":true}'
'abc'.matches('^a.c$') && matches('ABC', '(?i)b') && 'é'.matches('^\\pL$') && !'a\n'.matches('^a$')
!'aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!'.matches('^(a+)+$')
'a1b22'.find('[0-9]+') == '1' && 'a1b22'.findAll('[0-9]+') == ['1', '22'] && 'a1b2'.findAll('[0-9]', 1) == ['1']
'baac'.findAll('a*') == ['', 'aa', ''] && 'a'.find('b') == ''

[1, 2, 2].isSorted() && !['b', 'a'].isSorted() && [1, 2].sum() == 3 && [0.5].sum() == 0.5 && [2, 1].min() == 1 && ['a', 'b'].max() == 'b'
[1, 2, 1].indexOf(1) == 0 && [1, 2, 1].lastIndexOf(1) == 2 && [duration('1s'), duration('2s')].sum() == duration('3s')
sets.contains([1, 2], [2]) && sets.equivalent([1, 1, 2], [2, 1]) && !sets.intersects([1], [2])

duration('1h30m') == duration('5400s') && string(duration('-1.5s')) == '-1.5s' && duration('90m').getHours() == 1
timestamp('2024-02-28T23:00:00Z') + duration('2h') == timestamp('2024-02-29T02:00:00+01:00')
string(timestamp('2024-01-01T00:00:00.120Z')) == '2024-01-01T00:00:00.12Z' && int(timestamp('1970-01-01T00:01:00Z')) == 60
timestamp('2024-03-01T00:00:00Z').getDayOfYear() == 60 && timestamp('2024-03-01T00:00:00Z').getDate('-08:00') == 29
timestamp('2024-07-01T12:00:00Z').getHours('Europe/Paris') == 14 && timestamp('2024-07-01T12:00:00Z').getMonth() == 6

url('https://u:p@example.com:443/a b?k=1&k=2').getHost() == 'example.com:443' && url('/a b').getEscapedPath() == '/a%20b'
url('https://[::1]:80/').getHostname() == '::1' && url('https://a:80').getPort() == '80' && url('/a').getScheme() == ''
url('https://a/?k=1&k=2').getQuery() == {'k': ['1', '2']} && isURL('mailto:a@b') && !isURL('../a') && !isURL('https://a:b/')
isIP('10.0.0.1') && !isIP('010.0.0.1') && !isIP('::ffff:1.2.3.4') && !isIP('fe80::1%eth0') && ip('::1').family() == 6
ip('127.0.0.2').isLoopback() && ip('fe80::1').isLinkLocalUnicast() && ip('ff02::1').isLinkLocalMulticast() && ip('::').isUnspecified()
ip('10.0.0.1').isGlobalUnicast() && !ip.isCanonical('2001:DB8::1') && string(ip('2001:db8:0:0:0:0:0:1')) == '2001:db8::1'
cidr('10.0.0.0/8').containsIP('10.1.2.3') && !cidr('10.0.0.0/8').containsCIDR('10.0.0.0/7') && !cidr('::/0').containsIP(ip('1.1.1.1'))
cidr('10.1.0.1/16').masked() == cidr('10.1.0.0/16') && cidr('10.1.0.1/16').ip() == ip('10.1.0.1') && !isCIDR('10.0.0.0/33')
quantity('1Gi').isGreaterThan(quantity('1G')) && quantity('500m').add(quantity('0.5')) == quantity('1') && !isQuantity('1GB')
quantity('1k').sub(1).asInteger() == 999 && !quantity('1.5').isInteger() && quantity('250m').asApproximateFloat() == 0.25
sign(quantity('-1')) == -1 && quantity('1').compareTo(quantity('2')) == -1
semver('1.2.3').minor() == 2 && semver('1.0.0-rc.2').isLessThan(semver('1.0.0-rc.10')) && semver('1.0.0').isGreaterThan(semver('1.0.0-a'))
!isSemver('v1.2') && semver('v01.2', true) == semver('1.2.0+build')
!format.dns1123Label().validate('a-b').hasValue() && format.dns1123Label().validate('a-').hasValue() && !format.named('x').hasValue()
!format.dns1123LabelPrefix().validate('a-').hasValue() && format.named('uuid').value().validate('1').hasValue()
format.date().validate('2023-02-29').hasValue() && !format.byte().validate('YQ==').hasValue() && format.uri().validate('a').hasValue()
`;

/** Kubernetes 1.34 refuses these functions in new expressions, so no cluster test has them. */
export const TRUE_OF_LISTS = lines`
[3, 1, 3].distinct().sort() == [1, 3] && [[1], [2]].flatten().reverse() == [2, 1] && lists.range(3).slice(1, 3) == [1, 2]
['bb', 'a'].sortBy(x, size(x)) == ['a', 'bb']
`;

/** Each compiles, and then fails with this in its message. */
export const FAILING: [string, string][] = [
  ["9223372036854775807 + 1 > 0", "integer overflow"],
  ["0u - 1u > 0u", "unsigned integer overflow"],
  ["1 / 0 == 1 || false", "division by zero"],
  ["1 % 0 == 1", "modulus by zero"],
  ["[1][1] == 1", "index out of bounds: 1"],
  ["{'a': 1}.b == 1", "no such key: b"],
  ["dyn(1) + 1.5 > 0.0", "no such overload"],
  ["int(dyn('x') + '') == 1", "type conversion error from 'string' to 'int'"],
  ["[0, 1].exists_one(x, 1 / x == 1)", "division by zero"],
  ["[1][?2].value() == 1", "optional.none() dereference"],
  ["'a'.substring(2) == ''", "index out of range: 2"],
  ["[1].filter(x, x > 1).min() == 1", "min called on empty list"],
  ["'a'.matches('(' + '')", "missing closing )"],
  ["quantity('1.5').asInteger() == 1", "cannot convert value to integer"],
  [`['${"x".repeat(1000)}'.split('')].all(l, l.all(a, l.all(b, a == b)))`, "actual cost limit exceeded"],
];

/** None compiles. */
export const REFUSED: [string, string][] = [
  ["1 +", "Syntax error"],
  ["'a == 1", "Syntax error"],
  ["true true", "Syntax error"],
  ["1 == 1.0", "1:3: found no matching overload for '_==_' applied to '(int, double)'\n | 1 == 1.0\n | ..^"],
  ["'a'.startsWith(1)", "1:15: found no matching overload for 'startsWith' applied to 'string.(int)'"],
  ["true &&\n  nothing", "2:3: undeclared reference to 'nothing' (in container '')"],
  ["'a'.nothing()", "undeclared reference to 'nothing'"],
  ["[1, 'a'] == []", "expected type 'int' but found 'string'"],
  ["(true ? 1 : 'a') == 1", "found no matching overload for '_?_:_' applied to '(bool, int, string)'"],
  ["'a' == null", "applied to '(string, null)'"],
  ["1 && true", "expected type 'bool' but found 'int'"],
  ["'a'.b == 1", "type 'string' does not support field selection"],
  ["'a'.all(x, true)", "cannot be range of a comprehension"],
  ["has(a)", "invalid argument to has() macro"],
  ["'a'.matches('(')", "invalid matches argument"],
  ["duration('1d') > duration('1h')", "invalid duration argument"],
  ["timestamp('2023-02-30T00:00:00Z') > timestamp(0)", "invalid timestamp argument"],
  ["9223372036854775808 > 0", "invalid int literal"],
  ["if == 1", "reserved identifier: if"],
  [`${"(".repeat(300)}true${")".repeat(300)}`, "recursion"],
];
