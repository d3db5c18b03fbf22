package postern.lib.path_test

import data.postern.lib.path

test_keys_indexes_and_stars if {
	root := {"items": [{"title": "a"}, {"Title": "b"}, "text", {}]}
	path.values(root, "items.*.title") == ["a", "b"]
	path.values(root, "items.1.title") == ["b"]
	path.values(root, "items.title") == []
}

test_six_keys if path.values({"a": {"b": {"c": {"d": {"e": {"f": false}}}}}}, "a.b.c.d.e.f") == [false]
