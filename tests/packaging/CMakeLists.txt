# A sanitized library serves only sanitized hosts.
if(THAW_INSTALL AND NOT THAW_SANITIZE)
    thaw_script_tests()
endif()
