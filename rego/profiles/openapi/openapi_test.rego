package postern.profile.openapi_test

import data.postern.lib.action
import data.postern.testing

operation(method) := testing.call_with("op", {}, {
	"tool": {"http": {"method": method, "path": "/things"}},
	"upstream": {"profile": "openapi"},
})

test_risk_follows_the_method if {
	every method, risk in {"GET": "read", "HEAD": "read", "POST": "write", "OPTIONS": "write", "DELETE": "destructive"} {
		action.resolved.risk == risk with input as operation(method)
	}
}

test_a_setting_overrules_the_method if {
	call := operation("POST")
	action.resolved.risk == "read" with input as call with data.settings.risk as [{"tools": ["op"], "risk": "read"}]
}
