package postern.login

# Passwords and client secrets share one bucket, in which only wrong guesses count.
limit contains {
	"rule": "login-guesses",
	"key": input.address,
	"max": data.settings.login.guesses.max,
	"per": data.settings.login.guesses.per,
	"message": "Too many wrong guesses from this address.",
} if {
	input.kind in {"password", "secret"}
}

# The console has a bucket of its own, so that a client with a stale password cannot lock the administrator out.
limit contains {
	"rule": "login-admin-guesses",
	"key": input.address,
	"max": data.settings.login.admin_guesses.max,
	"per": data.settings.login.admin_guesses.per,
	"message": "Too many wrong guesses from this address.",
} if {
	input.kind == "admin_password"
}

# Hosted clients send all their users from a few addresses, so these limits are generous.
limit contains {
	"rule": concat("-", ["login", input.kind]),
	"key": input.address,
	"max": rate.max,
	"per": rate.per,
	"message": "Too many requests from this address.",
} if {
	input.kind in {"register", "token"}
	rate := data.settings.login[input.kind]
}
