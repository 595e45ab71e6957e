# `cpack` makes the .deb.
set(here ${CMAKE_CURRENT_LIST_DIR})
set(only_packaged COMPONENT service EXCLUDE_FROM_ALL)
install(FILES ${here}/isobit.service DESTINATION /lib/systemd/system ${only_packaged})
install(FILES ${here}/default DESTINATION /etc/default RENAME isobit ${only_packaged})

set(CPACK_GENERATOR DEB)
set(CPACK_COMPONENTS_ALL program service)
set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${here}/follow_policy.cmake)
set(CPACK_PACKAGE_CONTACT "The isobit maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "runs GGUF language models with the same logits everywhere")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "A command line and an HTTP server whose logits are the same, bit for bit,
on every CPU and GPU, with receipts that another machine can verify.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "ca-certificates, passwd")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${here}/conffiles ${here}/postinst ${here}/prerm)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
