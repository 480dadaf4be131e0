{
  "text" => "GET /cart/7?user=Mira&pin=1234 took 35ms", "name" => "  Zoë Straße\t\n", "empty" => "",
  "lines" => "alpha 1\nbeta 22\r\n\ndelta\n", "row" => "a,b;; c,,", "mail" => "mira.k+x@Example.org",
  "wide" => "森田 ΟΔΟΣ é😀", "digits" => " 12abc", "decimal" => "-1_0.50e1x", "hex" => "0x1F",
  "broken" => "ab\xFFc \xE3\x81", "bytes" => "caf\xC3\xA9 1".b, "ascii" => "plain bytes".b,
  "json" => '{"a": [1, 2.50, null], "b": {"c": "caf\u00e9"}, "a2": true}', "base64" => "5qOu\n55Sw",
  "n" => 7, "minus" => -7, "zero" => 0, "huge" => 18446744073709551615, "x" => 2.5, "small" => -0.125,
  "seconds" => 1700000000, "yes" => true, "no" => false, "none" => nil,
  "list" => [3, 1, 2, 1], "words" => ["b", "a", "é"], "mixed" => [1, "a", nil, [2.0, [false]], {"k" => 1}],
  "pod" => {"name" => "web-1", "labels" => {"team" => "core", "a.b" => nil}, "ports" => [80, 443], 5 => "five"},
}
