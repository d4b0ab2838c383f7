//! An agent's requests for permission. Only the owner's answer allows; every other ending denies.

use serde_json::json;

use super::conversation::{Permission, Turn};
use super::draft::{Answer, Draft};
use super::event::{Cause, Happened};
use crate::id::PermissionId;
use crate::{Code, Refusal};

impl Turn {
    pub(super) fn awaits_owner(&self, permission: &str) -> bool {
        let id = PermissionId::parse(permission);
        self.permissions
            .iter()
            .any(|permission| Some(permission.id) == id && permission.allowed.is_none())
    }
}

impl Draft<'_> {
    pub(super) fn ask_permission(&mut self, action: &str, details: Option<&str>) -> Answer {
        let permission = self.fresh_id();
        let turn = self.turn()?;
        turn.permissions.push(Permission {
            id: permission,
            action: action.to_owned(),
            allowed: None,
        });
        let turn = turn.id;
        self.emit(Happened::PermissionRequested {
            permission,
            turn,
            action,
            details,
        });
        Ok(json!({"permission": permission}))
    }

    pub(super) fn answer_permission(
        &mut self,
        permission: &str,
        allowed: bool,
        cause: Cause,
    ) -> Answer {
        let id = PermissionId::parse(permission);
        let open = |permission: &&mut Permission| {
            Some(permission.id) == id && permission.allowed.is_none()
        };
        let request = self
            .turn()?
            .permissions
            .iter_mut()
            .find(open)
            .ok_or_else(unknown_permission)?;
        request.allowed = Some(allowed);
        let permission = request.id;
        self.emit(Happened::PermissionAnswered {
            permission,
            allowed,
            cause,
        });
        Ok(json!({"permission": permission, "allowed": allowed}))
    }

    /// The agent's wait is over, so a request that is still open has timed out.
    pub(super) fn collect_permission(&mut self, permission: &str) -> Answer {
        if self.turn()?.awaits_owner(permission) {
            self.answer_permission(permission, false, Cause::Timeout)?;
            self.state.tally.unanswered_permissions += 1;
        }
        let id = PermissionId::parse(permission);
        let requests = &mut self.turn()?.permissions;
        let index = requests
            .iter()
            .position(|request| Some(request.id) == id)
            .ok_or_else(unknown_permission)?;
        Ok(json!({"allowed": requests.remove(index).allowed}))
    }
}

pub(super) fn unknown_permission() -> Refusal {
    Code::UnknownPermission.because("no such request for permission is open; it may have timed out")
}
