package postern.lib.path_test

import data.postern.lib.path

test_keys_indexes_and_stars if {
	root := {"items": [{"title": "a"}, {"Title": "b"}, "text", {}]}
	path.values(root, "items.*.title") == ["a", "b"]
	path.values(root, "items.1.title") == ["b"]
	path.values(root, "items.title") == []
}

test_six_keys if path.values({"a": {"b": {"c": {"d": {"e": {"f": false}}}}}}, "a.b.c.d.e.f") == [false]

hostile := [
	"/srv/pub/../hr", "/srv/pub/..", "/srv/pub/.. /hr", "/srv/pub/.../hr", `/srv/pub/..\hr`, "/srv/pub/%2e%2E/hr",
	"/srv/pub/a%2fb", "/srv/pub/%252e", "/srv/pub/a\u0000", "/srv/pub/a\n/srv/hr", "~/hr", " /srv/hr", "\"/srv/hr\"",
	"/srv/hr ", "file:///srv/hr", ["/srv/pub/a"], {"path": "/srv/pub/a"}, 7, null,
]

test_clean[text] if {
	some text, want in {
		"./hr/": "hr", "//hr/": "/hr", "/a/./b//c/": "/a/b/c", "": ".", "/": "/", "a..b/..c": "a..b/..c",
		"/srv/hồ sơ/100%.txt": "/srv/hồ sơ/100%.txt", "C:/work/a": "C:/work/a",
	}
	path.clean(text) == want
}

test_a_hostile_spelling_is_neither_allowed_nor_let_past[i] if {
	some i, text in hostile
	not path.clean(text)
	not path.within(text, ["/", "."])
	path.touches(text, ["/elsewhere"])
	path.named(text, ["elsewhere"])
}

test_within if {
	every text in ["/srv/pub", "/srv/pub/", "//srv/./pub/a/b"] {
		path.within(text, ["/other", "/srv/pub/"])
	}
	every text in ["/srv/public", "/srv", "srv/pub/a", "/SRV/pub/a", "a"] {
		not path.within(text, ["/srv/pub"])
	}
	path.within("./a", ["."])
	not path.within("/a", ["."])
	not path.within("/a", [])
}

test_touches[text] if {
	some text in ["hr", "./hr/", "//hr/", "hr//pay.csv", "HR/pay.csv", "hr./pay.csv", "/srv/hr/pay.csv", ".", "/"]
	path.touches(text, ["hr"])
}

test_touches_a_full_path if {
	every text in ["/srv/hr/a", "//srv/./Hr", "/srv", "hr/a", "a"] {
		path.touches(text, ["/srv/hr"])
	}
	every text in ["/srv/hrm", "/srv/pub/hr", "/srv/h"] {
		not path.touches(text, ["/srv/hr"])
	}
	not path.touches("docs/hrm", ["hr"])
	path.touches("/srv/pub", ["/srv/../hr"])
}

test_another_unicode_form_is_the_same_name if {
	path.touches("/srv/cafe\u0301/a", ["/srv/café"])
	path.touches("/srv/café/a", ["/srv/cafe\u0301"])
	path.named("/srv/cafe\u0301/a", ["café"])
	path.named("/srv/cafe\u0301.pem", ["*.pem"])
	path.named("/home/a/.\u212aube/config", [".kube"])
	not path.touches("/srv/thé/a", ["/srv/café"])
}

test_named if {
	names := [".env", ".env.*", "!.env.example", ".ssh", "*.pem"]
	every text in [".env", "a/.ENV", "a/.env.", "a/.env::$DATA", ".env.local", "/a/.ssh/b", "a.pem", ".ssh/.env.example"] {
		path.named(text, names)
	}
	every text in ["a.env", "xenv", ".env.example", "a.pem.txt", "/", ""] {
		not path.named(text, names)
	}
	not path.named(".env", [])
}

test_a_colon_may_be_part_of_a_name if {
	path.named("/srv/db:5432.pem", ["*.pem"])
	not path.named("/srv/db:5432.txt", ["*.pem"])
}

test_letters_that_a_file_system_folds_into_ascii[text] if {
	some text in ["/a/.\u017fsh/b", "/a/.\u00dfh/b", "/a/.\u1e9eh/b", "a.tf\ufb06ate", "a.p\ufb01"]
	path.named(text, [".ssh", "*.tfstate", "*.pfi"])
}

test_a_folder_folds_likewise if {
	path.touches("/srv/bo\u00df/a", ["/srv/boss"])
	path.named("/srv/stra\u00dfe/a", ["stra\u00dfe"])
}

test_an_escaped_letter_is_unclear if {
	not path.clean(".%65nv")
	not path.clean("id%5Frsa")
	path.clean("a%20b.txt")
}
