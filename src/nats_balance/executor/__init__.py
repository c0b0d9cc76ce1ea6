"""Operations that change a cluster. The only code that writes to one."""
