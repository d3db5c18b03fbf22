package postern.profile.kanna

# These commands exist to save or try a credential.
secret_arguments := ["*"] if {
	input.action.name in {
		"appSettings.setClaudeAuth",
		"appSettings.testOAuthToken",
		"push.subscribe",
		"settings.completeMcpOAuth",
		"settings.validateLlmProvider",
		"settings.writeAppSettingsPatch",
		"settings.writeLlmProvider",
	}
}
