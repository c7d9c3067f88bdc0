"""The tools that only the user has in tau2's domains. A result file does not list them."""

_BY_DOMAIN = {
    "telecom": """
        can_send_mms check_apn_settings check_app_permissions check_app_status check_data_restriction_status
        check_installed_apps check_network_mode_preference check_network_status check_payment_request
        check_sim_status check_status_bar check_vpn_status check_wifi_calling_status check_wifi_status
        connect_vpn disconnect_vpn grant_app_permission make_payment reboot_device reseat_sim_card
        reset_apn_settings run_speed_test set_apn_settings set_network_mode_preference toggle_airplane_mode
        toggle_data toggle_data_saver_mode toggle_roaming toggle_wifi toggle_wifi_calling
    """,
    "banking_knowledge": """
        apply_for_credit_card call_discoverable_user_tool deposit_check_3847 get_card_last_4_digits
        get_referral_link list_discoverable_user_tools request_human_agent_transfer
        submit_cash_back_dispute_0589 submit_referral submit_transaction
    """,
    "mock": "check_notifications dismiss_notification",
}


def known_user_tools(domain: str | None) -> list[str]:
    """Return the user's tools in a domain. A variant such as telecom-workflow has those of its domain."""
    name = (domain or "").strip().lower()
    return next((tools.split() for known, tools in _BY_DOMAIN.items() if name.startswith(known)), [])
