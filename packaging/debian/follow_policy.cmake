# Moves the staged files to where Debian expects them.
set(share ${CPACK_TEMPORARY_DIRECTORY}/ALL_COMPONENTS_IN_ONE/usr/share)
file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)
file(COPY_FILE ${share}/doc/isobit/LICENSE ${share}/doc/isobit/copyright)
execute_process(COMMAND gzip -9n ${share}/man/man1/isobit.1 COMMAND_ERROR_IS_FATAL ANY)
